"""An admin's changes to stored data: settings, exclusions, renames, snapshots and pruning."""
