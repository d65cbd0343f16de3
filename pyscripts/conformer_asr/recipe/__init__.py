"""What run.sh needs: its options, and which stages are current."""
