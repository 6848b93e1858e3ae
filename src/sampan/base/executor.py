"""The executor and its scopes, where Paddle defines them."""

from sampan.static import Executor, global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]
