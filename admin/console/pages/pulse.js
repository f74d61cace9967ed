// Whether the nameserver answers, and who is signed in.

import { get } from "./api.js";
import { Feed } from "./feed.js";

const TIMEOUT_MS = 3000;

export const pulse = new Feed(() => get("pulse", {}, TIMEOUT_MS), 1000);

/** Whether the user may read messages and make changes. */
export const isAdmin = () => pulse.value?.admin ?? false;
