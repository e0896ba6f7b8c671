from gemmtune.cli.main import main

raise SystemExit(main())
