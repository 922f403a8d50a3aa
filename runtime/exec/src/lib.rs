//! Planning and running graphs, and loading SavedModels.
