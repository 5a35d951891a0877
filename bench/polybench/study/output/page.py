def render(summary):
    return ""
