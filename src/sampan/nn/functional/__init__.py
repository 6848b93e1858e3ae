"""The layers as functions of their inputs and weights."""
