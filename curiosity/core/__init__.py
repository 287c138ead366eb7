"""The engine, which runs a bonus on true transitions and mixes it into the reward."""
