"""Serves the page and the API docs."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
