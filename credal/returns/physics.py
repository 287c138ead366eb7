"""The fields of a MuJoCo model that can be varied by name, such as ``body_mass[torso]``."""

from typing import Any

import numpy as np

# Each field, and the kind of object whose name goes in its brackets.
FIELDS = {
    "body_mass": "body",
    "geom_friction": "geom",
    "dof_damping": "joint",
    "dof_frictionloss": "joint",
    "dof_armature": "joint",
    "jnt_stiffness": "joint",
}
COUNTS = {"body": "nbody", "geom": "ngeom", "joint": "njnt"}
AXES = {"gravity[x]": 0, "gravity[y]": 1, "gravity[z]": 2}


def field_names(env: Any) -> list[str]:
    """Return every name that `set_fields` takes for an unwrapped env; none if it has no MuJoCo model."""
    model = getattr(env, "model", None)
    if type(model).__name__ != "MjModel":
        return []
    names = ["gravity", *AXES, *FIELDS]
    for field, kind in FIELDS.items():
        objects = (getattr(model, kind)(i) for i in range(getattr(model, COUNTS[kind])))
        names += [f"{field}[{each.name or each.id}]" for each in objects]
    return names


def set_fields(env: Any, values: dict[str, float]) -> None:
    """Write values into an unwrapped env's model, and recompute the constants that depend on them."""
    import mujoco

    # One object's value wins over that of the whole field.
    for name in sorted(values, key=lambda name: "[" in name):
        value = values[name]
        if name == "gravity":
            env.model.opt.gravity[2] = -abs(value)
        elif name in AXES:
            env.model.opt.gravity[AXES[name]] = value
        elif value < 0:
            raise ValueError(f"{name} cannot be negative, but its range or set gave {value:g}")
        else:
            _entries(env.model, name)[...] = value
    mujoco.mj_setConst(env.model, mujoco.MjData(env.model))


def _entries(model: Any, name: str) -> np.ndarray:
    """Return a view of the named object's entries, or of every object's. Friction is the sliding one."""
    field, _, element = name.removesuffix("]").partition("[")
    entries = getattr(model, field)
    if element:
        found = getattr(model, FIELDS[field])(int(element) if element.isdecimal() else element)
        entries = getattr(found, field.partition("_")[2])
    elif field == "body_mass":
        entries = entries[1:]  # the world has no mass
    return entries[..., :1] if field == "geom_friction" else entries
