"""Found as `paddle` when the launcher has put this folder on PYTHONPATH."""

from sampan.launcher.alias import install

install()
