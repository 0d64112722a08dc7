//! Reads a source and returns mergeable column profiles. Knows nothing of DataHub.
