//! dataforge watches the data behind every ML model in DataHub.
