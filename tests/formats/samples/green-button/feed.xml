<feed xmlns="http://www.w3.org/2005/Atom">
  <entry><content><ReadingType><uom>72</uom><flowDirection>1</flowDirection></ReadingType></content></entry>
  <entry><content><IntervalBlock>
    <IntervalReading><timePeriod><duration>3600</duration><start>1700002800</start></timePeriod><value>500</value></IntervalReading>
    <IntervalReading><timePeriod><duration>3600</duration><start>1700006400</start></timePeriod><value>1500</value></IntervalReading>
  </IntervalBlock></content></entry>
</feed>
