"""Operations, one module for each area."""
