"""The workloads of the survey, and our side of it. Imports count towards its first calls, so they stay light."""
