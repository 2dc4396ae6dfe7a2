"""Finds a task's class by name, and imports only that task."""

from pkgutil import resolve_name
from typing import cast

from tickvane.tasks.base import Task
from tickvane.values.names import TaskName


def task_class(name: TaskName) -> type[Task]:
    return cast(type[Task], resolve_name(f"tickvane.tasks.{name}.task:{name.title()}Task"))
