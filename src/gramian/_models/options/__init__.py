"""Options on their way in: checked once, and then frozen and typed."""
