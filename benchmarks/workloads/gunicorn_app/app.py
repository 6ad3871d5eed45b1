"""A Django application with a preloaded catalog that workers only read."""

import json
import random
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.template import Context, Engine
from django.urls import path


def load_catalog(rng: random.Random) -> list[dict[str, Any]]:
    items, boot_garbage = [], []
    for i in range(80_000):
        boot_garbage.append("g" * rng.randrange(30, 900))
        items.append({"id": i, "name": f"product-{i}", "body": "b" * rng.randrange(30, 900),
                      "tags": [f"tag-{k}-{i % 999}" for k in range(4)]})
    return items


def page(request: HttpRequest, number: int) -> HttpResponse:
    items = [CATALOG[(number * 20 + k) * 7919 % len(CATALOG)] for k in range(20)]
    return HttpResponse(VIEW.render(Context({"items": items, "data": json.dumps(items)})))


settings.configure(SECRET_KEY="benchmark", ROOT_URLCONF=__name__, ALLOWED_HOSTS=["localhost"])
application = get_wsgi_application()
CATALOG = load_catalog(random.Random(1))
VIEW = Engine().from_string("{% for it in items %}<li>{{ it.name }}</li>{% endfor %}{{ data }}")
urlpatterns = [path("<int:number>", page)]
