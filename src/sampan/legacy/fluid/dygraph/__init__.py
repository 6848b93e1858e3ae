"""Dynamic mode, as Paddle 1 spelled it."""

from sampan.legacy.fluid._names import old_names as _old_names

__getattr__, __dir__ = _old_names(
    __name__,
    {
        "sampan.autograd": "grad no_grad",
        "sampan.nn": "Flatten LayerList ParameterList SpectralNorm",
        f"{__name__}.base": """disable_dygraph enable_dygraph enabled guard load_dygraph
            save_dygraph to_variable""",
        f"{__name__}.learning_rate_scheduler": """CosineDecay ExponentialDecay InverseTimeDecay
            LinearLrWarmup NaturalExpDecay NoamDecay PiecewiseDecay PolynomialDecay""",
        f"{__name__}.nn": """BatchNorm Conv2D Conv2DTranspose Dropout Embedding GroupNorm
            InstanceNorm Layer LayerNorm Linear Pool2D PRelu Sequential""",
        f"{__name__}.parallel": "DataParallel ParallelEnv prepare_context",
    },
    {"use paddle.jit.save": "TracedLayer"},
    dict.fromkeys(["checkpoint", "container", "layers"], __name__),
)
