"""From kernel descriptions to LLVM IR."""
