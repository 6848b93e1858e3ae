"""Paddle's front for distributed training, in collective mode."""

from sampan.distributed.fleet._fleet import Fleet
from sampan.distributed.fleet.base.distributed_strategy import DistributedStrategy
from sampan.distributed.fleet.base.role_maker import (
    PaddleCloudRoleMaker,
    Role,
    UserDefinedRoleMaker,
)
from sampan.distributed.fleet.base.topology import HybridCommunicateGroup
from sampan.distributed.fleet.base.util_factory import UtilBase
from sampan.distributed.fleet.data_generator import (
    MultiSlotDataGenerator,
    MultiSlotStringDataGenerator,
)
from sampan.distributed.fleet.dataset import InMemoryDataset, QueueDataset
from sampan.lazy import lazy_names as _lazy_names

fleet = Fleet()
globals().update({name: getattr(fleet, name) for name in dir(fleet) if name[0] != "_"})

__getattr__, __dir__ = _lazy_names(__name__, {})
