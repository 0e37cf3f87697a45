"""Tables whose columns each have a type: frames, records, and arrays of objects or text."""
