"""`python -m sampan`."""

from sampan.launcher.command import main

main()
