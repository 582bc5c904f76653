// Triage of one alert, or of the rows that are ticked in a table.

import { onSubmit, send } from "./api.js";

onSubmit("form.triage", (form, fields) => {
  const [triage, note, link] = ["triage", "note", "link"].map((name) => fields.get(name).trim() || null);
  return send("POST", form.action, { body: { ids: fields.getAll("alert"), triage, note, link } });
});

for (const bar of document.querySelectorAll("form.triage .bulk")) {
  const form = bar.closest("form");
  const selectAll = form.querySelector(".select-all");
  const rows = [...form.querySelectorAll("[name=alert]")];
  const update = ({ target }) => {
    if (target === selectAll) for (const row of rows) row.checked = selectAll.checked;
    const count = rows.filter((row) => row.checked).length;
    selectAll.checked = count === rows.length;
    selectAll.indeterminate = count > 0 && count < rows.length;
    bar.hidden = count === 0;
    bar.querySelector("b").textContent = `${count} selected`;
  };
  form.addEventListener("change", update);
  addEventListener("pageshow", update); // going back restores the ticks
}
