"""Element types, strided views, primitives and the flat graph that they form."""
