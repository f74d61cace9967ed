#pragma once

void a_connection_past_the_limit_is_served_only_at_a_safe_offset(void **state);
void a_consumer_that_found_no_room_is_still_sent_back(void **state);
