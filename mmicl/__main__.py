"""``python -m mmicl``."""

from mmicl.cli.main import main

raise SystemExit(main())
