"""Pictures of results. These modules load, with matplotlib, only when something is drawn."""
