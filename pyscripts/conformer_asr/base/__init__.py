"""What every package needs: errors, typed settings, text files and safe outputs."""
