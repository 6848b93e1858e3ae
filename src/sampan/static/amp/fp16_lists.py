"""The operator lists of a static program."""

from __future__ import annotations

from collections.abc import Iterable

from sampan.amp import amp_lists
from sampan.amp.auto_cast import half_dtype
from sampan.engine.eager.autocast import Policy
from sampan.engine.ir.dtypes import DType


class AutoMixedPrecisionLists:
    """The white and black lists with a user's changes, and variables that stay in float32."""

    def __init__(
        self,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: Iterable[str] | None = None,
        dtype: str = "float16",
    ) -> None:
        self.amp_dtype = half_dtype("AutoMixedPrecisionLists", dtype).label
        white, black = amp_lists.custom_lists(custom_white_list, custom_black_list)
        self._custom_white_list, self._custom_black_list = white, black
        self.white_list = (amp_lists.white_list()[self.amp_dtype]["O1"] | white) - black
        self.black_list = (amp_lists.black_list()[self.amp_dtype]["O1"] | black) - white
        self.black_varnames = None if custom_black_varnames is None else set(custom_black_varnames)

    def _policy(self, dtype: DType, level: str) -> Policy:
        """The lists are public sets, so what has been done to them since counts as custom too."""
        usual_white = amp_lists.white_list()[self.amp_dtype]["O1"]
        usual_black = amp_lists.black_list()[self.amp_dtype]["O1"]
        white = self._custom_white_list | (self.white_list - usual_white)
        black = self._custom_black_list | (self.black_list - usual_black)
        return amp_lists.policy_for(dtype, level, True, white, black)


CustomOpLists = AutoMixedPrecisionLists
