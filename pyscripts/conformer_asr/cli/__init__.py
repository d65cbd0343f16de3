"""The conformer-asr command. Handlers import lazily, so light commands start quickly."""
