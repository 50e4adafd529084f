"""The console, in Chromium. `NOTAQL_SCREENSHOTS=FOLDER` keeps a picture of each page."""

import random
import re

import pytest
from playwright.sync_api import expect

from harness import Mongod, frozen, wait_until
from harness.api import Api

pytestmark = pytest.mark.timeout(300)


def rewrite(page, text):
    """Playwright's `fill` can lose its selection while the editor takes the focus."""
    page.get_by_role("textbox", name="Script").press("Control+a")
    page.keyboard.insert_text(text)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True).first


def tab_to(page, target):
    target.wait_for()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("it => it === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {target}")


def test_from_a_source_to_a_view_by_keyboard_alone(page, snap, gateway, orders):
    asked, keys = [], page.keyboard
    page.on("request", lambda request: asked.append(request.url))
    page.goto(gateway.http.url)
    expect(page.get_by_text("There are no views yet")).to_be_visible()
    tab_to(page, page.get_by_role("link", name="Browse a source"))
    keys.press("Enter")
    expect(page.get_by_text("Nothing to read was found")).to_be_visible()
    tab_to(page, page.get_by_role("link", name="mongodb"))
    keys.press("Enter")
    expect(page.get_by_role("row", name=re.compile("^gift"))).to_contain_text(
        "boolean 1, null 150%"
    )
    for name in ("customer", "items[*].sku"):
        tab_to(page, page.get_by_role("checkbox", name=name, exact=True))
        keys.press("Space")
    expect(card(page, "Draft")).to_contain_text("IN.customer,\nOUT.sku <- IN.items[*].sku")
    snap("sources")
    tab_to(page, page.get_by_role("button", name="Open in the editor"))
    keys.press("Enter")

    tab_to(page, page.get_by_role("textbox", name="Script"))
    expect(card(page, "Input")).to_contain_text("All of its 4 records")
    keys.press("Control+End")
    keys.type(", OUT.paid <- IN.tot")
    expect(page.get_by_role("option", name="IN.total")).to_contain_text("integer 3, double 1")
    page.wait_for_timeout(100)  # CodeMirror ignores keys that come this soon after its list.
    keys.press("Enter")
    expect(card(page, "Output").get_by_role("row", name="2 bo")).to_contain_text("8.5")
    expect(card(page, "Plan")).to_contain_text(re.compile('pushed down.*"find":"orders"'))
    tab_to(page, page.get_by_role("button", name="Save"))
    keys.press("Enter")

    expect(page.get_by_role("heading", name="orders_view", exact=True)).to_be_visible()
    served = gateway.mongodb.client().shop.orders_view.find_one(2)
    assert served == {"_id": 2, "customer": "bo", "sku": ["cup", "tea"], "paid": 8.5}
    expect(card(page, "Read it with your client")).to_contain_text(gateway.mongodb.address)
    tab_to(page, page.get_by_role("radio", name="Table"))
    keys.press("ArrowRight")
    expect(card(page, "Records")).to_contain_text('"customer": "ada"')
    assert [url for url in asked if not url.startswith(gateway.http.url)] == []


def test_the_editor_marks_faults_and_keeps_unsaved_text(page, snap, gateway, orders, spending):
    gateway.define("spending", spending)
    page.goto(f"{gateway.http.url}/#/editor?name=spending")
    script, problems = page.get_by_role("textbox", name="Script"), page.get_by_label("Problems")
    expect(page.locator(".token-keyword").first).to_have_text("IN-ENGINE")
    rewrite(page, spending + ", OUT.a <- '😀' + SUMM(IN.total)")
    expect(problems).to_contain_text("did you mean `SUM`?")
    expect(page.locator(".cm-lintRange-error")).to_have_text("SUMM")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("SUMM")
    snap("editor-error")
    script.press("Space")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect(script).to_contain_text("SUMM")
    rewrite(page, spending + ", OUT.a <- MAX(IN.totl)")
    expect(problems).to_contain_text("no sampled record has `IN.totl`")
    card(page, "Plan").get_by_label("Key").fill("customer:bo")
    page.keyboard.press("Enter")
    expect(card(page, "Plan").locator("pre").first).to_contain_text('"bo"')
    card(page, "Plan").get_by_label("Filter").fill("{")
    page.keyboard.press("Enter")
    expect(card(page, "Plan").get_by_role("alert")).to_contain_text("the filter, at byte")
    expect(card(page, "Output")).to_contain_text("customer:ada")
    page.route("**/api/preview", lambda _: None)
    rewrite(page, spending.replace("SUM", "MAX"))
    expect(card(page, "Output")).to_contain_text("Out of date")
    page.keyboard.press("Control+s")
    expect(page.get_by_role("heading", name="spending", exact=True)).to_be_visible()
    assert gateway.redis.client().hget("customer:ada", "spent") == "45"


def test_the_editor_loses_nobodys_work(page, snap, gateway, orders, spending):
    gateway.define("spending", spending)
    script = page.get_by_role("textbox", name="Script")
    page.goto(f"{gateway.http.url}/#/editor")
    page.get_by_label("Name").fill("spending")
    rewrite(page, spending)
    expect(page.get_by_text("There is a view “spending” already")).to_be_visible()
    expect(page.get_by_label("Problems")).to_contain_text("overlaps view `spending`")
    page.goto(f"{gateway.http.url}/#/sources?name=mongodb")
    for answer, kept in [("dismiss", "customer:"), ("accept", "orders_view")]:
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        page.get_by_role("button", name="Open in the editor").click()
        page.get_by_role("link", name="Editor").click()
        expect(script).to_contain_text(kept)
        page.go_back()

    page.goto(f"{gateway.http.url}/#/editor?name=spending")
    expect(script).to_contain_text("SUM")
    rewrite(page, spending.replace("SUM", "MAX"))
    gateway.define("spending", spending.replace("SUM", "MIN"), replace=True)
    page.reload()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("has been changed or dropped")
    snap("editor-conflict")
    assert "MIN" in gateway.cli("show", "spending").check()
    page.get_by_role("button", name="Save over that change").click()
    expect(page.get_by_role("heading", name="spending", exact=True)).to_be_visible()
    assert "MAX" in gateway.cli("show", "spending").check()


def test_the_editor_keeps_broken_files_late_typing_and_dropped_views(
    page, gateway, orders, spending
):
    gateway.define("spending", spending)
    script, file = page.get_by_role("textbox", name="Script"), gateway.catalog / "spending.notaql"
    save = page.get_by_role("button", name="Save", exact=True)
    page.goto(f"{gateway.http.url}/#/editor?name=spending")
    expect(script).to_contain_text("SUM")
    file.write_text(spending.replace("SUM", "SUMM"))
    save.click()
    expect(page.get_by_role("alert")).to_contain_text("has been changed or dropped")
    wait_until(lambda: "stored" in Api(gateway).get("/views/spending"), "the broken file")
    page.reload()
    expect(script).to_contain_text("SUMM")

    held = []
    page.route("**/api/views/spending", lambda route: held.append(route), times=1)
    rewrite(page, spending.replace("SUM", "MAX"))
    save.click()
    rewrite(page, spending.replace("SUM", "MIN"))
    held.pop().continue_()
    expect(save).to_have_attribute("aria-busy", "false")
    assert "MAX" in file.read_text()

    gateway.drop("spending")
    page.reload()
    expect(script).to_contain_text("MIN")
    save.click()
    page.get_by_role("button", name="Save over that change").click()
    expect(page.get_by_role("heading", name="spending", exact=True)).to_be_visible()
    assert "MIN" in file.read_text()


def test_completion_knows_the_sides_of_a_join(page, gateway, orders, files):
    (files / "people.csv").write_text("name,home town,größe\nada,London,1\n")
    page.goto(f"{gateway.http.url}/#/editor")
    sides = (
        "left <- mongodb(db <- 'shop', collection <- 'orders'), right <- csv(path <- 'people.csv')"
    )
    rewrite(page, f"IN-ENGINE: join({sides}), OUT.a <- ")
    expect(card(page, "Input")).to_contain_text("London")
    page.keyboard.type("IN.right.")
    offered = page.locator(".cm-completionLabel")
    expect(offered).to_have_text(["IN.right.`größe`", "IN.right.`home town`", "IN.right.name"])
    page.keyboard.type("grö")
    expect(offered).to_have_text(["IN.right.`größe`"])


def test_views_show_their_health_and_traffic_and_can_be_managed(
    page, snap, gateway, orders, spending
):
    gateway.define("spending", spending)
    reader = "IN-ENGINE: redis(prefix <- 'customer:'), "
    reader += "OUT-ENGINE: mongodb(db <- 'a', collection <- 'b'), "
    gateway.define("reader", reader + "OUT._id <- IN._k")
    page.goto(gateway.http.url)
    row = page.get_by_role("row", name=re.compile("^spending")).get_by_role("cell")
    expect(row.nth(6)).to_have_text("0")
    gateway.redis.client().hgetall("customer:ada")
    read = gateway.metric("records_read_total", "spending")
    expect(row).to_have_text(
        [
            "spending",
            "redis 0 customer:*",
            "virtual",
            "ok",
            "\N{EN DASH}",
            re.compile(r"\d"),
            "1",
            "0",
            f"{read:g}",
        ]
    )
    wires = ["view spending feeds view reader", "source mongodb feeds view spending"]
    wires += ["view reader feeds listener mongodb", "view spending feeds listener redis"]
    expect(page.locator(".wire title")).to_have_text(wires)

    page.get_by_role("link", name="view spending").click()
    page.get_by_label("Mode").press("ArrowDown")
    apply = page.get_by_role("button", name="Apply")
    expect(apply).to_be_visible()
    assert '"mode":"virtual"' in gateway.get("/api/views/spending")[1]
    apply.click()
    expect(page.get_by_text(re.compile(r"Lag: [\d,]+ ms"))).to_be_visible()
    snap("view")
    page.get_by_role("button", name="Pause").click()
    expect(card(page, "Records").get_by_role("alert")).to_contain_text("is paused")
    page.get_by_role("link", name="Views").click()
    expect(page.get_by_role("row", name=re.compile("^reader"))).to_contain_text(
        "spending is paused"
    )
    row.first.get_by_role("link").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Drop").click()
    expect(page.get_by_text("There are no views yet")).to_be_visible()
    assert gateway.views() == {}


def test_a_view_whose_reads_fail_is_not_ok(page, gateway, orders, spending):
    gateway.define("spending", spending.replace("SUM(IN.total)", "IN.total"))
    page.goto(f"{gateway.http.url}/#/view?name=spending")
    expect(page.get_by_text("last read failed")).to_have_attribute("title", re.compile("collision"))
    orders.delete_one({"_id": 1})
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("ok", exact=True)).to_be_visible()


def test_pictures_fit_and_attributes_keep_their_order(page, snap, gateway, files):
    rows = (f"a long name of the town number {n},{n},1,2\n" for n in range(50))
    (files / "towns.csv").write_text("town,2024,2023,all\n" + "".join(rows))
    for n in range(12):
        script = f"IN-ENGINE: csv(path <- 'towns.csv'), OUT-ENGINE: redis(prefix <- '{n}:'), "
        (gateway.catalog / f"v{n}.notaql").write_text(script + "OUT._k <- town, OUT._v <- 1")
    page.goto(gateway.http.url)
    expect(page.locator(".box", has_text=re.compile(r"^v\d"))).to_have_count(12)
    flow = card(page, "Sources, views and listeners")
    assert flow.evaluate("it => it.scrollHeight - it.clientHeight") == 0
    snap("flow")

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{gateway.http.url}/#/sources?name=files")
    records = card(page, "Records")
    expect(records.get_by_role("columnheader")).to_have_text(["town", "2024", "2023", "all"])
    records.get_by_role("radio", name="Bar").check()
    frame = records.get_by_role("img", name="2024 by town").bounding_box()
    labels = [label.bounding_box() for label in records.locator("svg text").all()]
    snap("narrow")
    assert len(labels) > 10
    for label in labels:
        assert label["x"] >= frame["x"]
        assert label["y"] + label["height"] <= frame["y"] + frame["height"]
        assert label["height"] > 10


def test_charts_draw_the_records(page, snap, gateway, orders, spending):
    gateway.define("spending", spending)
    page.goto(f"{gateway.http.url}/#/view?name=spending")
    page.get_by_role("radio", name="Bar").check()
    page.get_by_label("Value").select_option(label="_v.spent")
    marks = page.locator(".mark title")
    expect(marks).to_have_text(["customer:ada: 83", "customer:cy: 12", "customer:bo: 8.5"])
    heights = [float(bar.get_attribute("height")) for bar in page.locator(".mark rect").all()]
    assert [83 * height / heights[0] for height in heights] == pytest.approx([83, 12, 8.5])
    expect(page.locator(".error-bar")).to_have_count(0)
    page.get_by_role("radio", name="Line").check()
    expect(marks).to_have_text(["customer:ada: 83", "customer:bo: 8.5", "customer:cy: 12"])
    snap("line")
    page.get_by_role("radio", name="Pie").check()
    expect(marks).to_have_text(["customer:ada: 80.2%", "customer:cy: 11.6%", "customer:bo: 8.2%"])
    snap("pie")


def test_a_large_source_gives_estimates_with_error_bars(page, snap, gateway, mongod):
    rng, towns = random.Random(0), ["Aarhus", "Bergen", "Cork", "Delft", "Evora", "Fribourg"]
    sales = (
        {
            "town": rng.choices(towns, [9, 7, 6, 4, 2, 1])[0],
            "total": round(rng.expovariate(0.03), 2),
        }
        for _ in range(60_000)
    )
    mongod.client().shop.sales.insert_many({"_id": at, **sale} for at, sale in enumerate(sales))
    page.goto(f"{gateway.http.url}/#/editor")
    page.get_by_label("Name").fill("towns")
    rewrite(
        page,
        "# One Redis hash for each town, computed from MongoDB at each read.\n"
        "IN-ENGINE:  mongodb(db <- 'shop', collection <- 'sales'),\n"
        "OUT-ENGINE: redis(database <- 0),\n"
        "IN-FILTER:  IN.total > 5,\n"
        "OUT._k      <- 'town:' + IN.town,\n"
        "OUT.revenue <- SUM(IN.total),\n"
        "OUT.sales   <- COUNT()",
    )
    output = card(page, "Output")
    expect(output).to_contain_text("5,000 random records of the 60,000")
    expect(output.get_by_role("cell", name=re.compile(r"≈ [\d,]+ ± [\d,]+"))).to_have_count(12)
    output.get_by_role("radio", name="Bar").check()
    expect(output.locator(".error-bar")).to_have_count(6)
    snap("editor")
    script = page.get_by_role("textbox", name="Script")
    rewrite(page, script.inner_text() + ", OUT.most <- MAX(IN.total), OUT.text <- 'n=' + COUNT()")
    output.get_by_role("radio", name="Table").check()
    for marked in (r"^[\d.]+ \(in the sample\)", "^≈ n="):
        expect(output.get_by_role("cell", name=re.compile(marked))).to_have_count(6)
    output.get_by_role("radio", name="JSON").check()
    expect(output).to_contain_text("Estimates: _v.revenue, _v.sales, _v.text")
    expect(output).to_contain_text("Of the sample alone: _v.most")
    snap("editor-json")


def test_stored_text_is_shown_as_text(page, gateway, mongod):
    markup, large = "<img src=x onerror=alert(1)>", 2**53 + 1
    mongod.client().shop[markup].insert_one({"_id": markup, markup: large})
    page.goto(f"{gateway.http.url}/#/sources?name=mongodb")
    expect(page.get_by_role("button", name=f"shop.{markup}")).to_be_visible()
    expect(card(page, "Records").get_by_role("cell")).to_have_text([markup, str(large)])
    expect(card(page, "Records").get_by_role("columnheader")).to_have_text(["_id", markup])
    for form, shown in [("JSON", f'"{markup}": {large}'), ("Pie", markup)]:
        page.get_by_role("radio", name=form).check()
        expect(card(page, "Records")).to_contain_text(shown)
        expect(page.locator("main img")).to_have_count(0)


def test_loading_and_failed_states(page, snap, start_gateway, start_server, spending):
    server = start_server(Mongod)
    server.client().shop.orders.insert_one({"customer": "ada", "total": 1})
    gateway = start_gateway(sources={"shop": server}, listeners={"redis": None})
    gateway.define("spending", spending)
    records = card(page, "Records")
    with frozen(server.pid):
        page.goto(f"{gateway.http.url}/#/view?name=spending")
        expect(records.get_by_role("status")).to_have_text("Loading…")
        expect(records.get_by_role("alert")).to_contain_text("source `shop` cannot be reached")
        expect(page.get_by_text("source fails")).to_be_visible()
        snap("failed")
    gateway.wait_for(lambda: gateway.get("/api/views/spending/records")[0] == 200, "the source")
    records.get_by_role("button", name="Try again").click()
    expect(records).to_contain_text("customer:ada")
    gateway.kill()
    expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer.")


def test_light_and_dark_follow_the_system_or_a_choice(page, gateway):
    def expect_page(is_light):
        colour = "rgb(245, 246, 248)" if is_light else "rgb(19, 22, 27)"
        expect(page.locator("html")).to_have_css("background-color", colour)

    page.goto(gateway.http.url)
    expect_page(is_light=True)
    page.emulate_media(color_scheme="dark")
    expect_page(is_light=False)
    page.get_by_label("Theme").select_option("light")
    expect_page(is_light=True)
    page.reload()
    expect_page(is_light=True)


def test_logging_in_and_out(page, snap, start_gateway, users, orders, spending):
    def log_in(name, password):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")

    tables, admin, reader = users
    gateway = start_gateway(extra=tables)
    gateway.define("spending", spending)
    page.goto(f"{gateway.http.url}/#/editor?name=spending")
    log_in(admin.user, "wrong")
    expect(page.get_by_role("alert")).to_have_text("the name or the password is wrong")
    snap("login")
    log_in(reader.user, reader.password)
    expect(page.get_by_text("This page needs an admin role")).to_be_visible()
    page.get_by_role("button", name="Log out rob").click()
    log_in(admin.user, admin.password)
    expect(page.get_by_role("textbox", name="Script")).to_contain_text("SUM(IN.total)")
    gateway.restart()
    # The editor's own requests may have ended the session already, and its links with it.
    page.evaluate("location.hash = '#/'")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_a_page_of_another_origin_cannot_start_a_job(
    page, start_gateway, redis_server, orders, spending
):
    gateway, other = start_gateway(), start_gateway()
    page.goto(f"{other.http.url}/metrics")
    post = """([url, script]) =>
        fetch(url, {method: 'POST', mode: 'no-cors', body: JSON.stringify({script})})
        .catch(String)"""
    with page.expect_request("**/api/jobs"):
        page.evaluate(post, [f"{gateway.http.url}/api/jobs", spending])
    assert gateway.get("/api/jobs") == (200, "[]")
    assert page.goto(f"http://rebound.example:{gateway.http.port}/api/views").status == 403
