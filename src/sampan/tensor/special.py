"""Special functions and number theory. These are computed on the host."""

from __future__ import annotations

import math

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import special
from sampan.tensor.math import add_n, binary, ldexp
from sampan.tensor.misuse import clarified
from sampan.tensor.ops import unary
from sampan.tensor.reduction import converted
from sampan.tensor.variants import in_place

__all__ = [
    "digamma", "digamma_", "erfinv", "erfinv_", "frexp", "gammainc", "gammainc_", "gammaincc",
    "gammaincc_", "gammaln", "gammaln_", "gcd", "gcd_", "i0", "i0_", "i0e", "i1", "i1e", "lcm",
    "lcm_", "lgamma", "lgamma_", "multigammaln", "multigammaln_", "nextafter", "polygamma",
    "polygamma_",
]  # fmt: skip

erfinv = unary(special.erfinv, "The inverse error function")
gammaln = unary(special.gammaln, "The logarithm of the gamma function's magnitude")
lgamma = unary(special.gammaln, "The logarithm of the gamma function's magnitude", "lgamma")
i0 = unary(special.i0, "The modified Bessel function of order 0")
i0e = unary(special.i0e, "The exponentially scaled modified Bessel function of order 0")
i1 = unary(special.i1, "The modified Bessel function of order 1")
i1e = unary(special.i1e, "The exponentially scaled modified Bessel function of order 1")
gammainc = binary(special.gammainc, "The regularized lower incomplete gamma function")
gammaincc = binary(special.gammaincc, "The regularized upper incomplete gamma function")
gcd = binary(special.gcd, "The greatest common divisor")
lcm = binary(special.lcm, "The least common multiple")
nextafter = binary(special.nextafter, "The number next to `x` in the direction of `y`")


def digamma(x: Tensor, name: str | None = None) -> Tensor:
    """The derivative of `gammaln`."""
    return special.polygamma(x, n=0)


def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """The derivative of order `n` of `digamma`."""
    if n < 0:
        raise ValueError(f"polygamma: n cannot be negative, but is {n}")
    return special.polygamma(x, n=n)


def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions."""
    if p < 1:
        raise ValueError(f"multigammaln: p must be positive, but is {p}")
    return add_n([gammaln(x - i / 2) for i in range(p)]) + p * (p - 1) / 4 * math.log(math.pi)


@clarified
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """A mantissa of magnitude in [0.5, 1) and an exponent of two, both in the dtype of `x`."""
    exponent = special.exponent(x)
    half = exponent // 2  # in one step, the power of two could overflow
    return ldexp(ldexp(x, -half), half - exponent), converted(exponent, x.dtype)


digamma_ = in_place(digamma)
erfinv_ = in_place(erfinv)
gammainc_ = in_place(gammainc)
gammaincc_ = in_place(gammaincc)
gammaln_ = in_place(gammaln)
gcd_ = in_place(gcd)
i0_ = in_place(i0)
lcm_ = in_place(lcm)
lgamma_ = in_place(lgamma)
multigammaln_ = in_place(multigammaln)
polygamma_ = in_place(polygamma)
