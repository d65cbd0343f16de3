"""What run.sh needs: its options, which stages are current, and the job launcher."""
