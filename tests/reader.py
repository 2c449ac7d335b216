"""A scripted language model that finds themes by their keywords."""

from tests.provider import error

THEMES = {"parcel": "Delivery", "price": "Price", "clerk": "Staff", "lift": "Lifts"}


def step_of(request):
    """Which step of a discovery a request belongs to."""
    data = request.data
    if isinstance(data, list):
        return "illustrate"
    if "proposals" in data:
        return "merge"
    return "code" if "Code each" in request.prompt else "propose"


class Reader:
    """It overlooks the lifts until it reads rows that the other themes do not cover.

    `changes` maps a step to a function of the request and the usual answer, to give another.
    """

    def __init__(self, provider):
        provider.script, self.changes, self.longest = self, {}, float("inf")

    def __call__(self, request):
        if len(request.prompt) > self.longest:
            return error(400, "This model's maximum context length is exceeded.")
        answer = getattr(self, step := step_of(request))(request)
        return self.changes.get(step, lambda request, answer: answer)(request, answer)

    def propose(self, request):
        data, themes = request.data, []
        for word, name in THEMES.items():
            ids = [row["id"] for row in data["texts"] if word in row["text"]]
            if ids and (name != "Lifts" or "covered" in data):
                themes.append({"name": name, "definition": f"On the {word}", "ids": ids})
        return {"themes": themes}

    def merge(self, request):
        def theme(name):
            own = {"name": name, "definition": f"All talk of {name}"}
            return own | {"excludes": "Not the rest.", "net": "Shop"}

        return {"themes": [theme(proposal["name"]) for proposal in request.data["proposals"]]}

    def code(self, request):
        listed = request.messages[0]["content"]
        known = request.data.get("covered", ())

        def themes_of(text):
            names = (name for word, name in THEMES.items() if word in text and name not in known)
            return list({name if f'"{name}"' in listed else "other" for name in names})

        rows = request.data["texts"]
        return {"texts": [{"id": row["id"], "themes": themes_of(row["text"])} for row in rows]}

    def illustrate(self, request):
        def passages(entry):
            word = next(word for word, name in THEMES.items() if name == entry["theme"])
            sentences = [part for text in entry["texts"] for part in text.split(". ")]
            return ["An invented remark", *[part.upper() for part in sentences if word in part][:2]]

        return {"themes": [{"theme": e["theme"], "passages": passages(e)} for e in request.data]}
