"""The directory of `clusterctl move --to-directory` and `--from-directory`."""
