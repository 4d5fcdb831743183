// The home page, which starts a session and has the inbox.

import "../inbox/inbox.js";
import { api } from "../api.js";
import { Composer } from "./composer.js";
import { discardFiles } from "./file-store.js";
import { ignore } from "./session-list.js";

const composer = new Composer(undefined, async (text) => {
  const choices = [...new FormData(composer.form)].filter(([, value]) => value !== "");
  const { id } = await api("POST", "/sessions", Object.fromEntries(choices));
  try {
    const attachments = await composer.attachments.paths(id);
    await api("POST", `/sessions/${id}/prompt`, { text, attachments });
  } catch (error) {
    api("DELETE", `/sessions/${id}?purge=true`).catch(ignore);
    throw error;
  }
  await discardFiles();
  location.assign(`/sessions/${id}`);
  return id;
});
