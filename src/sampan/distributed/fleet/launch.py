"""The older name of `python -m paddle.distributed.launch`."""

from sampan.distributed.launch.main import launch

if __name__ == "__main__":
    launch()
