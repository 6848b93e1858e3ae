"""From recorded operations to a plan of kernel launches, one pass a file."""
