"""What a person does on the page, and what they see there. Only visible elements count."""

from pathlib import Path

from tests.runtime.jobs import eventually

EXAMPLES = Path(__file__).parents[2] / "service" / "estimand" / "playground" / "examples"
PATIENCE = 60
VISIBLE = "[...document.querySelectorAll(selector)].filter((each) => each.checkVisibility())"
CENTRE = f"""(selector, name) => {{
  const found = {VISIBLE}.find((each) => (each.ariaLabel ?? each.textContent).trim() === name);
  if (!found) throw new Error(`nothing is called ${{name}}`);
  found.scrollIntoView({{ block: "center" }});
  const {{ x, y, width, height }} = found.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}}"""
ENTER = f"""(selector, value) => {{
  const [control] = {VISIBLE};
  if (!control) throw new Error(`${{selector}} is not shown`);
  control.value = value;
  if (control.value !== value) throw new Error(`${{selector}} does not offer ${{value}}`);
  control.dispatchEvent(new Event("input", {{ bubbles: true }}));
}}"""
IS_SETTLED = """async () => {
  await new Promise((resume) => setTimeout(resume, 25));
  return document.querySelector("#answer").ariaBusy === "false" &&
    !document.querySelector(".plot:empty");
}"""


def number(text):
    return float(text.split()[0].replace("−", "-").rstrip("%"))


class Visitor:
    def __init__(self, browser):
        self.browser = browser

    def open(self, url):
        self.browser.open("about:blank")  # the same address again would be a reload
        self.browser.open(url)
        self.wait()

    def wait(self):
        eventually(lambda: self.browser.call(IS_SETTLED), PATIENCE)

    def type(self, selector, value):
        """Does not wait for the answer."""
        self.browser.call(ENTER, selector, value)

    def enter(self, **values):
        for name, value in values.items():
            self.type(f"[name={name}]", value)
            self.browser.call("() => document.forms[0].requestSubmit()")  # skips the typing pause
            self.wait()

    def press(self, name):
        """Does not wait for the answer."""
        clickable = "button, a, summary, .segments label, [type=checkbox], .check"
        self.browser.click_at(*self.browser.call(CENTRE, clickable, name))

    def click(self, name):
        self.press(name)
        self.wait()

    def open_file(self, path):
        self.browser.choose_file("#picker", path)
        eventually(lambda: self.text("#file-name") == path.name, PATIENCE)
        self.wait()

    def each(self, selector, expression):
        return self.browser.call(f"(selector) => {VISIBLE}.map((it) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "it.innerText ?? it.textContent")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def form(self):
        """The value of each control that is shown."""
        controls = "form [name]:not([type=radio]:not(:checked))"
        value = '[it.name, it.type === "checkbox" ? it.checked : it.value]'
        return dict(self.each(controls, value))

    def options(self, name):
        return self.each(f"[name={name}]", "[...it.options].map(({ value }) => value)")[0]

    def table(self):
        """The first table of the answer, by each row's name and then by heading."""
        cells = "[...it.rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim()))"
        tables = self.each("#answer table", cells)
        assert tables, self.text("#answer")
        headings, *rows = tables[0]
        headings = [heading.partition("\n")[0] for heading in headings]
        return {row[0].partition("\n")[0]: dict(zip(headings, row, strict=True)) for row in rows}

    def estimates(self, name):
        """The MLE, MAP and posterior mean that are shown for a parameter."""
        pairs = self.each(
            ".methods tbody tr",
            '[it.cells[0].innerText.split("\\n")[0],'
            ' [...it.querySelectorAll("td b")].map((b) => b.innerText)]',
        )
        assert pairs, self.text("#answer")
        return [number(text) for text in dict(pairs)[name]]

    def verdict(self):
        label, probability = self.texts(".verdict b")
        return label, number(probability.lstrip("<> "))

    def paths(self, plot, kind):
        """How many paths of that class are in the plot whose description has those words."""
        return len(self.each(f'svg[aria-label*="{plot}"] path.{kind}', "1"))
