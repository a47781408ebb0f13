"""Takes snapshots, keeps them in a store, and restores them. clusterctl's directories too."""
