"""Image classifiers, with the members and so the `state_dict` keys of Paddle's."""

from sampan.vision.models.alexnet import *
from sampan.vision.models.densenet import *
from sampan.vision.models.googlenet import *
from sampan.vision.models.inceptionv3 import *
from sampan.vision.models.lenet import *
from sampan.vision.models.mobilenetv1 import *
from sampan.vision.models.mobilenetv2 import *
from sampan.vision.models.mobilenetv3 import *
from sampan.vision.models.resnet import *
from sampan.vision.models.shufflenetv2 import *
from sampan.vision.models.squeezenet import *
from sampan.vision.models.vgg import *

__all__ = [name for name, x in list(globals().items()) if name[0] != "_" and callable(x)]
