"""Whatever `show` opens: reports, recordings, bundles, importtime logs and strace logs."""
