"""What the adapters of networks share, whatever their framework."""
