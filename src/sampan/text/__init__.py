"""Decoding sequences of tags."""

from sampan.text.viterbi import ViterbiDecoder, viterbi_decode

__all__ = ["ViterbiDecoder", "viterbi_decode"]
