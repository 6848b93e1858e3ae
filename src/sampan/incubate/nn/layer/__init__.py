"""The layers of `incubate.nn`, in the modules from which projects import them."""
