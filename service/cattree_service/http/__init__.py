"""The HTTP side of every route: statuses, answers, parameters and the OpenAPI description."""
