"""Shows what a bonus does while an agent learns: TensorBoard scalars, maps and pictures."""
