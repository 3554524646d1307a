// Uploads, progress, and the parts of a form that need a script. The server holds all results.
(() => {
  const base = document.body.dataset.base;
  const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const UNREACHABLE = "Loadveil does not answer. If it was stopped, start it again.";

  // The content policy forbids style attributes, so the blocks' and Plotly's go through the CSSOM.
  for (const element of selectAll("[data-style]")) element.style.cssText = element.dataset.style;
  SVGElement.prototype.setAttribute = function (name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };

  // XMLHttpRequest, since fetch reports no upload progress.
  function postRequest(path, body, { onProgress, signal } = {}) {
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open("POST", `${base}/${path}`);
      request.responseType = "json";
      request.upload.onprogress = (event) => onProgress?.(event.loaded);
      request.onload = () =>
        request.status === 200
          ? resolve(request.response)
          : reject(new Error(`Refused: ${request.response?.error ?? request.statusText}.`));
      request.onerror = () => reject(new Error(`The upload failed. Choose files, not a folder. ${UNREACHABLE}`));
      request.onabort = () => reject(new Error("The upload was cancelled."));
      signal?.addEventListener("abort", () => request.abort());
      request.send(body);
    });
  }

  function checkTotalBytes(files, maxBytes) {
    const totalBytes = files.reduce((sum, file) => sum + file.size, 0);
    if (totalBytes <= maxBytes) return totalBytes;
    throw new Error(`The limit is ${(maxBytes / 2 ** 20).toLocaleString("en")} MB: choose a shorter period.`);
  }

  const buildFilePath = (id, kind, file) => `uploads/${id}/${kind}?name=${encodeURIComponent(file.name)}`;

  function setUpDropZone(zone) {
    const [panel, error] = [".upload-progress", ".field-error"].map((name) => zone.querySelector(name));
    const bar = panel.querySelector("progress");

    async function uploadFiles(files) {
      if (!files.length || !panel.hidden) return;
      const controller = new AbortController();
      panel.querySelector("button").onclick = () => controller.abort();
      let id, sentBytes = 0;
      try {
        [error.hidden, panel.hidden] = [true, false];
        bar.max = checkTotalBytes(files, zone.dataset.maxBytes) || 1;
        ({ id } = await postRequest("uploads"));
        for (const file of files) {
          const onProgress = (byteCount) => (bar.value = sentBytes + byteCount);
          await postRequest(buildFilePath(id, "meter", file), file, { onProgress, signal: controller.signal });
          sentBytes += file.size;
        }
        const form = Object.assign(document.createElement("form"), { method: "post", action: `${base}/uploads/${id}/read` });
        document.body.appendChild(form).submit();
      } catch (failure) {
        [error.textContent, error.hidden] = [failure.message, false];
        if (id) postRequest(`uploads/${id}/delete`).catch(() => {});
      }
      panel.hidden = true;
    }

    zone.querySelector("input").addEventListener("change", ({ target }) => {
      uploadFiles([...target.files]);
      target.value = "";
    });
    for (const type of ["dragover", "dragleave", "drop"]) {
      document.addEventListener(type, (event) => {
        event.preventDefault();
        zone.classList.toggle("is-active", type === "dragover");
        if (type === "drop") uploadFiles([...event.dataTransfer.files]);
      });
    }
  }

  function setUpTariffUpload(input) {
    const field = input.closest(".field");
    const select = field.querySelector("select");
    input.addEventListener("change", async () => {
      field.querySelector(".field-error")?.remove();
      // A TOML tariff comes last, to be selected rather than the price file that it names.
      const files = [...input.files].sort((a, b) => a.name.endsWith(".toml") - b.name.endsWith(".toml"));
      try {
        checkTotalBytes(files, input.dataset.maxBytes);
        for (const file of files) {
          const { name } = await postRequest(buildFilePath(input.dataset.upload, "tariff", file), file);
          select.add(new Option(name, name, false, true));
        }
        select.dispatchEvent(new Event("input", { bubbles: true }));
      } catch (failure) {
        const properties = { className: "field-error", role: "alert", textContent: failure.message };
        field.lastElementChild.prepend(Object.assign(document.createElement("p"), properties));
      }
      input.value = "";
    });
  }

  // Unsubmitted answers survive a reload. Session storage is private to the tab, and ends with it.
  function setUpDraft(form) {
    const key = `loadveil:${location.pathname}`;
    const draft = sessionStorage.getItem(key);
    if (draft !== null) {
      const values = new URLSearchParams(draft);
      for (const control of selectAll("[name]", form)) {
        if (["radio", "checkbox"].includes(control.type)) control.checked = values.getAll(control.name).includes(control.value);
        else if (values.has(control.name)) control.value = values.get(control.name);
      }
    }
    form.addEventListener("input", () => sessionStorage.setItem(key, new URLSearchParams(new FormData(form))));
    form.addEventListener("submit", () => sessionStorage.removeItem(key));
  }

  function setUpRows(list) {
    const rows = selectAll(".field-row", list);
    const addButton = list.querySelector("[data-add-row]");
    const updateButton = () => (addButton.hidden = rows.every((row) => !row.hidden));
    for (const row of rows) {
      const controls = selectAll("[name]", row);
      row.hidden = !controls.some((control) => control.value);
      row.querySelector("[data-remove-row]").addEventListener("click", () => {
        for (const control of controls) control.value = "";
        row.hidden = true;
        row.dispatchEvent(new Event("input", { bubbles: true }));
        updateButton();
        addButton.focus();
      });
    }
    addButton.addEventListener("click", () => {
      const row = rows.find((item) => item.hidden);
      row.hidden = false;
      row.querySelector("[name]").focus();
      updateButton();
    });
    updateButton();
  }

  function setUpCondition(group) {
    const [name, values] = JSON.parse(group.dataset.shownIf);
    const form = group.closest("form");
    const updateGroup = () => (group.hidden = !values.includes(form.elements[name].value));
    form.addEventListener("input", updateGroup);
    updateGroup();
  }

  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  async function pollProgress(card) {
    const [bar, status] = ["progress", "[role=status]"].map((name) => card.querySelector(name));
    const hint = status.textContent;
    for (;;) {
      let text = UNREACHABLE;
      try {
        const { state, label, share } = await (await fetch(card.dataset.progress)).json();
        if (state !== "running") return location.reload();
        if (share) bar.value = share;
        else bar.removeAttribute("value");
        text = label ? `${label}. ${hint}` : hint;
      } catch {
        await sleep(2000);
      }
      if (status.textContent !== text) status.textContent = text;
    }
  }

  async function pollStatus(panel) {
    for (;;) {
      await sleep(2000);
      try {
        if (document.hidden) continue;
        const text = await (await fetch(location.href)).text();
        const latest = new DOMParser().parseFromString(text, "text/html").querySelector("[data-revision]");
        if (latest.dataset.revision !== panel.dataset.revision) return location.reload();
        panel.replaceChildren(...latest.children);
      } catch {
        panel.replaceChildren(Object.assign(document.createElement("p"), { className: "alert", textContent: UNREACHABLE }));
      }
    }
  }

  function setUpCopy(button) {
    button.hidden = !navigator.clipboard;
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(button.previousElementSibling.textContent);
      button.textContent = "Copied";
    });
  }

  selectAll(".drop-zone").forEach(setUpDropZone);
  selectAll("[data-upload]").forEach(setUpTariffUpload);
  selectAll(".step-form").forEach(setUpDraft);
  selectAll(".field-rows").forEach(setUpRows);
  selectAll("[data-shown-if]").forEach(setUpCondition);
  selectAll("[data-progress]").forEach(pollProgress);
  selectAll("[data-revision]").forEach(pollStatus);
  selectAll("[data-copy]").forEach(setUpCopy);
  for (const form of selectAll("[data-clears-drafts]")) {
    form.addEventListener("submit", () => {
      for (const key of Object.keys(sessionStorage)) if (key.startsWith("loadveil:")) sessionStorage.removeItem(key);
    });
  }
  const invalid = document.querySelector("[aria-invalid]");
  if (invalid?.name === "tz") invalid.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  invalid?.focus();
})();
