"""The private engine: operations, their recorder, the compiler and the runtime."""
