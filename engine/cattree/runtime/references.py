"""Passing a large named tuple between kernels by its address.

numba passes a tuple field by field, and an array as seven fields or more. For the grower's forty
arrays, that code took longer to compile than the grower's own.
"""

# numba ships no type annotations, so its base classes are `Any`.
# mypy: allow-subclassing-any, allow-untyped-decorators

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        # numba tells types apart by name, and repeats the name in every symbol.
        super().__init__(f"reference_{hashlib.sha256(target.name.encode()).hexdigest()[:16]}")


@register_model(Reference)
class _ReferenceModel(models.OpaqueModel):
    pass


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.target[reference.target.fields.index(name)]


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    whole = builder.bitcast(address, context.get_value_type(reference.target).as_pointer())
    position = reference.target.fields.index(name)
    return builder.load(cgutils.gep_inbounds(builder, whole, 0, position))


@intrinsic
def by_reference(_: Any, named_tuple: Any) -> Any:
    """Has the tuple's fields, until the caller returns. For kernels that allocate nothing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, values[0]), cgutils.voidptr_t)

    return Reference(named_tuple)(named_tuple), generate
