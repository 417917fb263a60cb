import sys

from planjax.cli import main

sys.exit(main())
